"""What a run stores, its verdict, and how it is put in words."""
