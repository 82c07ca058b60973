"""Programs and inputs. A seed and a `Scope` fix both, on any machine."""
