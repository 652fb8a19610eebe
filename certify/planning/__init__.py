"""Studies on your own rows before you rely on a bound: `plan` and `backtest`."""
