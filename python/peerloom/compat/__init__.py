"""The interfaces of other libraries, on Peerloom."""
