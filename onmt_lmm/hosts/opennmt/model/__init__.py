"""Our decoders, their losses and a composed source, as the host builds them."""
