[ "$(cat total.txt)" = 43 ]
