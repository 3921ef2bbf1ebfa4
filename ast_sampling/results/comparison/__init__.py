"""Whether one scenario got worse: by its likeliest failures, and by how often it fails."""
