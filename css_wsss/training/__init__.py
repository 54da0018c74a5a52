"""The two LightningModules, and the pipeline that trains, exports and scores."""
