"""What a training run remembers, saves and shares between ranks, under any toolkit."""
