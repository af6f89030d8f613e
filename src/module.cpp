// What the server looks for when it loads the library.
extern "C" {
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC;
}
