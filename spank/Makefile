# Needs the headers of the Slurm that will load it, and must be rebuilt when that is upgraded.
gpueff.so: gpueff.c
	$(CC) $(CFLAGS) -Wall -O2 -shared -fPIC -o $@ $<
