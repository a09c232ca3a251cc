"""What tells an operator, or a task's owner, that something is wrong.

A scrape reads only memory. Behind it, the coordinator that holds a tenant's survey lease keeps three things fresh:

    tally     counts the runs that have ended, from history, so it does not matter which process ended them
    census    counts what is in the state store now
    lag       asks the catalogs, on a thread for each tenant, so that one which hangs spoils no other's figures
"""
