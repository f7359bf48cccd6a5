"""What leaves a run: reports, exports and the HTTP server."""
