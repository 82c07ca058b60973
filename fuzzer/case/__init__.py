"""Case files, their inputs, and the readers of what users bring."""
