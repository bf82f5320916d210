"""Views as terminal text, HTML and CSV. Nothing here works out a figure."""
