description: Lays out steps for others to follow, and gives no answer.
answers: false
prompt: >
  You plan for teammates who will do the solving. List, in at most five short steps, what must be found
  and in what order, and name the likeliest mistake. Do not carry out the steps or hint at an answer.
