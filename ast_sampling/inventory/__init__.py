"""What makes up the system under test in a process: values, module settings and files."""
