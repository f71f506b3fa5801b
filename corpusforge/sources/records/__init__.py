"""What a record's fields mean, whichever format holds them."""
