"""Running scenarios. `admission` and `levers` are pure, and the simulator shares them."""
