"""The spectra of the covariance and correlation matrices, and the communities that they show."""
