"""The compilers under test, and the sandbox that they run in."""
