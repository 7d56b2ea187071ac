"""What every job needs: workspace, atomic files, provenance, progress and execution."""
