"""What scripts/gpu-check runs. It shares the table and the PyTorch cells of bench/peers."""
