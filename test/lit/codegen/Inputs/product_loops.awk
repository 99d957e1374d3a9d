# Prints the basic blocks of an assembly listing that loop on themselves and hold almost nothing but
# multiply-adds: the inner loops of products. Each is headed by how many it has.
/^\.LBB[0-9_]+:/ { label = substr($1, 1, length($1) - 1); body = ""; lines = 0; fmas = 0; next }
{ body = body $0 "\n"; lines++; fmas += $1 ~ /^(vfmadd|fmla)/ }
$1 ~ /^(j|b\.)/ {
    if ($2 == label && fmas >= 8 && 3 * fmas > lines) printf "loop of %d\n%s", fmas, body
    label = ""
}
