"""Running code on a card, or over the stand-in driver."""
