"""Requirements in signal temporal logic, and the validity rule. docs/requirements.md has both.

A formula's text goes through `grammar`, `syntax` and `translation` to become a graph of
`operators`. `bound` rewrites that to look only back, and `formula` runs it for the `monitor`.
"""
