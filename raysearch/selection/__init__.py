"""The race, fusion and the winner, as functions of targets, speakers and held-out predictions."""
