#pragma once

/* Fills the current folder with sound inputs in seeds/TARGET/, and the files that they need. */
void make_seeds(void);
