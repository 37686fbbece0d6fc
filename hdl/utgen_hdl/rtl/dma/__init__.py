"""External memory: prefetching, checking the image, storing in bursts, and the AXI4 master."""
