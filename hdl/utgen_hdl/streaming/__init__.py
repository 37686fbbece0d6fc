"""External memory: fetching ahead into rings, storing in bursts, and the AXI4 master."""
