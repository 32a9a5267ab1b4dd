"""Speed and load measurements. All traffic stays on loopback. docs/speed.md has the results."""
