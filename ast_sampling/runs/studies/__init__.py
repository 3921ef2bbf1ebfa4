"""A search whose episodes are run elsewhere, by the user."""
