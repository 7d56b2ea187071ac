"""From stored results to tables, plots and one HTML page."""
