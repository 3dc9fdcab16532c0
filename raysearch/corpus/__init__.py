"""Tables and folders to clips, targets, speakers and splits."""
