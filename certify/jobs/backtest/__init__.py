"""`backtest`: each class plays the new one, and its certificate is compared with unseen rows."""
