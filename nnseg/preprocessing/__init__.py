"""From a scan to the network's input, with the record that undoes it."""
