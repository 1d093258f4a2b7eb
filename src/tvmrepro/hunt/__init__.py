"""Make models, run them, and leave a script and a draft for each cause of failure."""
