"""Programs for several devices: shardings, manual regions, collectives, and what they all mean."""
