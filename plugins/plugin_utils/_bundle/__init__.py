"""Files that reach hosts through the controller: bundles, and builds that another host made."""
