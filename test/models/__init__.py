"""Plain statements of the documented behaviour, and random cases to compare the extension with them."""
