/* A plain pglz decoder with PostgreSQL's includes and signature, and faults that flags plant. */
#ifndef FRONTEND
#include "postgres.h"
#else
#include "postgres_fe.h"
#endif
#include "common/pg_lzcompress.h"

int32
pglz_decompress(const char *source, int32 size, char *target, int32 raw_size, bool complete)
{
	const uint8 *in = (const uint8 *) source, *in_end = in + size;
	int32 written = 0;
	static long calls;

	for (uint32 control = 1; in < in_end && written < raw_size; control >>= 1)
	{
		if (control == 1)
			control = *in++ | 256;
		if (control & 1)
		{
			int32 length = (in[0] & 15) + 3, distance = in[0] >> 4 << 8 | in[1];

			in += 2;
			if (length == 18)
				length += *in++;
			for (length = Min(length, raw_size - written); length--; written++)
				target[written] = target[written - distance];
		}
		else
			target[written++] = *in++;
	}
#ifdef FAULT
	if (++calls == AT_CALL)
	{
		FAULT;
	}
#endif
	return written;
}
