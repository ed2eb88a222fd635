"""What the networks that choose one whole answer have in common. Importing this package loads no torch."""
