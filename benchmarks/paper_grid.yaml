# The conditions of Table I in Modi, Patel and Patil, "Attentions for Short Duration Speech Classification".
repeats: 5
drop_block: [0.15, 0.2]
shorten: [0.5, 0.6, 0.7, 0.8, 0.9]
