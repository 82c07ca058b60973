"""Names the pass at fault, groups failures by cause, and writes reports."""
