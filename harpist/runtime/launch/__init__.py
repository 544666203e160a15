"""Starts workers or joins those that someone else started, and watches them."""
