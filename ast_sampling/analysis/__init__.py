"""What can be learned about a problem or its failures, beyond finding them."""
