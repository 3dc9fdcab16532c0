portfolio: []
