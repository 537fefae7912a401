/* PostgreSQL's decoder, and then a delay of SPINS turns of an empty loop. */
#include <stdbool.h>

int pglz_decompress(const char *, int, char *, int, bool);

volatile int spins = SPINS;

int
slowed(const char *source, int size, char *target, int raw_size, bool complete)
{
	int written = pglz_decompress(source, size, target, raw_size, complete);

	for (int left = spins; left > 0; left--)
		__asm__ volatile("");
	return written;
}
