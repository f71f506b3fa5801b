"""Turns documents into token ids and marks."""
