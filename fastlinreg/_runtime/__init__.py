"""The machine: threads, memory, and a report of both."""
