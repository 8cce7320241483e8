name: leaver
