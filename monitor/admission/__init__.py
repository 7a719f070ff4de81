"""Which ready tasks may start. The dispatcher and the simulator share it, and it imports no Django."""
