"""The units that take a request and issue its instructions."""
