"""The one path from a failure to a finding: confirm, reduce, blame, group and report."""
