"""Front ends: a waveform to MFCCs, Mel spectra, descriptors or embeddings."""
