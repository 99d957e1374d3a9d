# A script that writes the header OUTPUT, with a digest of the contents of FILES.
set(hashes "")
foreach(file IN LISTS FILES)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 digest "${hashes}")
file(WRITE ${OUTPUT} "#define BACKEND_DIGEST \"${digest}\"\n")
